"""The drawing, from made-up descriptions."""

import math

import pytest

from tc_onnx.report.description import Leftover, Origin
from tc_onnx.report.page.spelling import quantity
from tests.report.pages import described, kernel, page_of

REFUSALS = {"it has no translation": [Origin("top", "TopK"), Origin("sort", "Unique")]}

NAMES = {
    "<script>alert(1)</script>": "<script>alert(1)</script>",
    "\"'><img src=x onerror=alert(1)></title></style></pre><!--": None,
    "{{ 7 * 7 }} {% raw %} %s {0} &amp;": None,
    "nul\0 bell\a escape\x1b[2J line\n": r"nul\x00 bell\x07 escape\x1b[2J line\n",
    "lone \udc80\ud800 reversed \u202e": r"lone \udc80\ud800 reversed \u202e",
    "größe 重み": None,
}


def rows_of(page):
    return [[cell.text for cell in (*row.all("th"), *row.all("td")[1:])] for row in page["shares"].all("tr")]


def place(element, name):
    return float(element.attributes[name].removesuffix("%"))


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_names_stay_text_everywhere(name):
    def page_with(name):
        origin = Origin(name, name)
        return page_of(
            described(
                [kernel(1e-3, calls=2, origin=origin)],
                model=name,
                refusals={name: [origin]},
                leftovers=[Leftover([origin], 1e-3)],
                input_shapes={name: [1]},
                open_dimensions={name: [4]},
                unsteady_outputs={name: "random"},
                target={"device": "cpu", "instructions": name, "processor": name},
                caveat=name,
            )
        )

    plain, hostile, shown = page_with("harmless"), page_with(name), NAMES[name] or name
    assert plain.text.count("harmless") > 15
    assert hostile.text == plain.text.replace("harmless", shown)
    assert [(each.tag, each.attributes) for each in hostile.all()] == [
        (each.tag, {key: value and value.replace("harmless", shown) for key, value in each.attributes.items()})
        for each in plain.all()
    ]


def test_times_come_with_their_quartiles():
    section = page_of(described([kernel(1e-3)]))["time"]
    assert "Before 20.0 ms 19.0 ms to 24.0 ms After 10.0 ms 9.00 ms to 12.0 ms" in section.text
    assert [bar.attributes["style"] for bar in section.all(kind="bar")] == ["width: 83.33%", "width: 41.67%"]
    assert section.all(kind="whisker")[1].attributes["style"] == "left: 37.50%; right: 50.00%"
    assert not section.all(kind="estimated")


def test_what_is_left_to_ort_is_estimated_by_subtraction():
    page = page_of(described([kernel(2e-3, calls=3), kernel(1e-3)], refusals=REFUSALS))
    assert rows_of(page) == [
        ["1 product_0123abcd MatMul", "6.00 ms", "60.0%"],
        ["2 product_0123abcd MatMul", "1.00 ms", "10.0%"],
        ["Left to ORT 2 nodes", "≈ 3.00 ms", "≈ 30.0%"],
    ]
    assert [len(row.all(kind="estimated")) for row in page["shares"].all("tr")] == [0, 0, 3]


def test_a_profile_measures_what_is_left_to_ort():
    leftovers = [Leftover([origin], 2e-3) for origins in REFUSALS.values() for origin in origins]
    assert rows_of(page_of(described([kernel(5e-3)], refusals=REFUSALS, leftovers=leftovers)))[1:] == [
        ["ORT TopK", "2.00 ms", "20.0%"],
        ["ORT Unique", "2.00 ms", "20.0%"],
        ["Overhead and noise", "≈ 1.00 ms", "≈ 10.0%"],
    ]


def test_parts_that_outlast_the_whole_get_no_negative_rest():
    page = page_of(described([kernel(9e-3), kernel(3e-3)], refusals=REFUSALS))
    assert [row[2] for row in rows_of(page)] == ["75.0%", "25.0%"]
    assert "add up to 2.00 ms more. The shares leave out 2 nodes left to ORT" in page["shares"].text


def test_a_kernel_at_the_ridge_lies_where_the_roofs_meet():
    section = page_of(described([kernel(1e-5, flops=1_000_000), kernel(1e-5, flops=100_000)]))["roofline"]
    (flat, sloping), (lower, ridge) = section.all("line", "roof"), section.all("circle")
    corner = place(ridge, "cx"), place(ridge, "cy")
    assert corner == (place(flat, "x1"), place(flat, "y1")) == (place(sloping, "x2"), place(sloping, "y2"))
    ticks = {label.text: label for label in section.all("text")}
    assert (place(ridge, "cx"), place(lower, "cy")) == (place(ticks["10"], "x"), place(ticks["10 G"], "y"))
    assert "roofs are estimates" in section.text
    assert {"10 G", "20 G", "50 G", "100 G"} <= ticks.keys()


def test_the_curve_steps_down_at_each_gain():
    curve = ((1, 4e-3), (7, 4e-3), (11, 3e-3), (21, 3e-3))
    body = page_of(described([kernel(3e-3, curve=curve, candidates=21, first_choice_seconds=4.5e-3)]))["kernel-1"]
    ticks = {label.text: label for label in body.all("text")}
    assert [(place(dot, "cx"), place(dot, "cy")) for dot in body.all("circle")] == [
        (0, place(ticks["4.00 ms"], "y")),
        (50, place(ticks["3.00 ms"], "y")),
    ]
    assert "first choice 4.50 ms (1.50" in body.text


@pytest.mark.parametrize(
    "odd",
    [
        kernel(0.0),
        kernel(1e-3, flops=0),
        kernel(5e-324, curve=((1, 1e-323), (2, 5e-324))),
        kernel(1e300, curve=((1, 1e308), (2, 1e300))),
        kernel(1e-12, flops=10**18),
        kernel(1e-3, curve=((1, 1e-3),)),
        kernel(1e-3, curve=((5, math.inf), (3, 0.0), (9, 2e-3), (2, 3e-3), (4, math.nan))),
    ],
)
def test_odd_figures_stay_inside_their_plots(odd):
    page = page_of(described([odd], race=None))
    shapes = [*page.all("line"), *page.all("circle")]
    assert all(0 <= place(s, name) <= 100 for s in shapes for name, text in s.attributes.items() if text[-1] == "%")
    assert "nan" not in page.text.split()


def test_a_huge_model_keeps_a_short_overview_and_loses_no_name():
    kernels = [kernel(1e-5, origin=Origin(f"dense{n}", "MatMul"), source="x" * 100_000) for n in range(200)]
    refusals = {f"reason {n}": [Origin(f"left{n}.{m}", "TopK") for m in range(10)] for n in range(200)}
    page = page_of(described(kernels, refusals=refusals))
    assert rows_of(page)[8:] == [
        ["192 other kernels", "1.92 ms", "19.2%"],
        ["Left to ORT 2000 nodes", "≈ 8.00 ms", "≈ 80.0%"],
    ]
    assert len(page["roofline"].all("circle")) == 200
    assert len({name.text for nodes in page.all(kind="nodes") for name in nodes.all("bdi")}) == 2200
    assert "180 other kernels" in page["kernels"].text
    assert "188 other reasons" in page["not-fused"].text
    assert len(page.all(kind="source")) == 83
    assert "See kernels/product_0123abcd.c in the bundle" in page["kernel-200"].text


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0 s"), (1.234e-5, "12.3 µs"), (0.9996, "1.00 s"), (0.999, "999 ms"), (1e-3, "1.00 ms"), (5e-10, "0.500 ns")],
)
def test_quantities(value, text):
    assert quantity(value, "s") == text
