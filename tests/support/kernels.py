import ctypes
import mmap

import numpy as np

from tc_onnx.kernels.cpu.cost import CostModel
from tc_onnx.kernels.cpu.kernel import generate
from tc_onnx.kernels.cpu.space import Schedules
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.parser import parse
from tc_onnx.tune.search import Search

MATMUL = """def matmul(float(37, 53) A, float(53, 101) W, float(101) B) -> (Y) {
    T(i, j) +=! A(i, k) * W(k, j)
    Y(i, j) = T(i, j) + B(j)
}"""


def workload_of(source, constants=(), typical_sizes=()):
    [comprehension] = parse(source).values()
    known = frozenset(tensor for tensor in comprehension.inputs if tensor.name in constants)
    return Workload(comprehension, known, typical_sizes)


def first_choice(workload, target):
    """The kernel that the cost model picks."""
    schedules = Schedules(workload, target)
    search = Search(schedules.space, CostModel(schedules, 2).seconds, seed=0)
    return generate(workload, target, search.schedule(search.first_choice))


def before_a_forbidden_page(array):
    room = array.nbytes + -array.nbytes % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + room), mmap.PAGESIZE, 0) == 0
    fenced = memory[room - array.nbytes : room].view(array.dtype).reshape(array.shape)
    fenced[...] = array
    return fenced
