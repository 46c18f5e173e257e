"""Comparisons of indices in their coarsest form, in which neighbouring elements share one test."""

from tc_onnx.lang.algebra import Simplifier, is_ordering
from tc_onnx.lang.ir import Expr, call
from tc_onnx.lang.linear import Linear


class CoarseSimplifier(Simplifier):
    """Also drops the digits that cannot decide a comparison: with `c` in 0:4, `4 * t + c < 100` is `t < 25`."""

    def _simplify(self, expr: Expr) -> Expr:
        expr = super()._simplify(expr)
        if not is_ordering(expr) or expr.depends_on_data:
            return expr
        slack = self.slack(expr)
        if self._may_wrap(slack):
            return expr
        for factor in sorted({abs(k) for k in slack.terms.values()}, reverse=True):
            upper, lower = slack.split(factor)
            low, high = self._bounds(lower)
            if high - low < factor and low // factor == high // factor:
                slack = upper + int(low // factor)
                break
        taken = Linear({atom: -k for atom, k in slack.terms.items() if k < 0})
        if not taken.terms:
            return call("ge", Linear(slack.terms).expr(), -slack.constant)
        return call("lt", taken.expr(), (slack + taken + 1).expr())
