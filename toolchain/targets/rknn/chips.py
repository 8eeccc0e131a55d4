"""What each chip computes in, and what its runtime can do on the CPU."""

from dataclasses import dataclass, replace

from toolchain.records.cost import Pricing
from toolchain.records.frozen import Frozen
from toolchain.records.scheme import CLAMPED, Fusion, QuantScheme
from toolchain.targets.rknn.speed import NARROW, RK3588, WIDE, Speed, scaled

# The compiler leaves any operator to the CPU, and the simulator runs any. But `rknn_init` on the board fails unless its
# runtime has a kernel for each. These are the kernels that librknnmrt.so 2.3.2, for the smallest chips, names.
# It names Gather too, but refuses the indices that the compiler writes: the file loads, and `rknn_run` fails.
# Its Div and ScatterND take only some operands, which workers/kernels.py checks.
SMALL_RUNTIME = frozenset(
    """
    Concat Div Exp ReduceL2 ReduceMax Reshape ScatterND Softmax exConvStreaming exDataConvert exLayerNorm exNorm
    exSoftmax13
    """.split()  # noqa: SIM905
)
# For librknnrt.so: what Rockchip lists as supported in 2.3, and the toolkit's own fused operators. Floor and Mod are
# left out, since boards have been seen to refuse them.
FULL_RUNTIME = SMALL_RUNTIME | frozenset(
    """
    Add And ArgMax ArgMin AveragePool BatchNormalization Cast Clip Conv ConvTranspose Cos DepthToSpace Elu Equal
    Erf Expand Flatten GRU Gather GatherElements Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSigmoid
    HardSwish InstanceNormalization LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax
    LpNormalization MatMul Max MaxPool MaxRoiPool MaxUnpool MeanVarianceNormalization Min Mish Mul PRelu Pad Pow
    ReduceMean ReduceMin ReduceSum Relu Resize ReverseSequence RoiAlign Sigmoid Sin Slice Softplus SpaceToDepth Split
    Sqrt Squeeze Sub Tanh Tile Transpose Unsqueeze Where exGRU exGelu exGlu exHardSwish exLRN exLSTM exMatMul exMish
    exRMSNorm exSDPAttention exSoftmaxMask exSwish
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Library:
    """A build of Rockchip's runtime for Linux, from rknpu2/runtime/Linux in its rknn-toolkit2 repository."""

    name: str
    architecture: str  # its folder there
    compiler: str  # that can link it


FULL_LIBRARY = Library(name="rknnrt", architecture="aarch64", compiler="aarch64-linux-gnu-gcc")
SMALL_LIBRARY = Library(
    name="rknnmrt", architecture="armhf-uclibc", compiler="arm-rockchip830-linux-uclibcgnueabihf-gcc"
)

WITH_PYTHON = (
    "Install rknn-toolkit-lite2=={toolkit} with pip. It is for aarch64 and Python 3.7 to 3.12, and does not bring the "
    "runtime, /usr/lib/librknnrt.so: copy that from rknpu2/runtime/Linux in Rockchip's rknn-toolkit2 repository."
)
WITHOUT_PYTHON = (
    "rknn-toolkit-lite2 does not run on this chip, so neither do selftest.py and predict.py. Its runtime is "
    "librknnmrt.so, from rknpu2/runtime/Linux in Rockchip's rknn-toolkit2 repository, and belongs in /oem/usr/lib. "
    f"That library is 32-bit and needs uClibc, so build with {SMALL_LIBRARY.compiler}, from the board's SDK."
)
WITHOUT_LINUX = (
    "This chip's runtime comes only with Rockchip's system SDK for it. Load the file from firmware that is built with "
    "that SDK. selftest.py and predict.py cannot run it."
)

SCHEME = QuantScheme(
    float_attention=True,  # the toolkit fuses each block into one float16 layer, and crashes if int8 feeds it
    # What the toolkit's simulator leaves unrounded. A depthwise convolution's result it does round.
    fusions=(
        CLAMPED,
        Fusion(first=("Sigmoid",), then=("SiLU",)),
        Fusion(first=("Conv",), then=("SiLU", "Sigmoid", "HardSwish", "Add"), grouped=False),
    ),
    shared_scale_ops=("Resize",),
    bias_ops=("Gemm",),  # it would take a following Add for the bias, and crash
    longest_stride=7,  # the NPU's limit. The toolkit crashes when it must split a quantized convolution itself
)


class Chip(Frozen, kw_only=True):
    """What one chip computes in, how fast, and which runtime drives it."""

    precisions: tuple[str, ...] = ("int8", "float16")  # the first is its default, and the last the widest
    cpu_operators: frozenset[str] = FULL_RUNTIME
    library: Library | None = FULL_LIBRARY  # None where the runtime is not published
    twin: str | None = None  # a chip with the same NPU, which Rockchip's toolkit counts as one platform with it
    speed: Speed = WIDE

    @property
    def pricing(self) -> Pricing:
        return self.speed.pricing

    @property
    def scheme(self) -> QuantScheme:
        return replace(SCHEME, has_float="float16" in self.precisions)

    @property
    def has_python(self) -> bool:
        """Whether rknn-toolkit-lite2 runs on it."""
        return self.library == FULL_LIBRARY

    def setup(self, toolkit: str) -> str:
        """Says what a board needs to run a file of this version of the toolkit, for the bundle's README."""
        if self.has_python:
            return WITH_PYTHON.format(toolkit=toolkit)
        return WITHOUT_PYTHON if self.library else WITHOUT_LINUX


_RK3568 = Chip(speed=scaled(NARROW, 2.49))
_CAMERA = Chip(precisions=("int8", "int16"), cpu_operators=SMALL_RUNTIME, library=SMALL_LIBRARY, speed=NARROW)
_LATER_CAMERA = replace(_CAMERA, precisions=("int8",))
CHIPS = {
    "rk3588": Chip(speed=RK3588),
    "rk3576": Chip(speed=scaled(WIDE, 0.89)),
    "rk3568": _RK3568,
    "rk3566": replace(_RK3568, twin="rk3568"),
    "rk3562": Chip(speed=scaled(NARROW, 1.89)),
    "rk2118": Chip(precisions=("float16",), cpu_operators=SMALL_RUNTIME, library=None),
    "rv1126b": Chip(),
    "rv1106b": _LATER_CAMERA,
    "rv1106": _CAMERA,
    "rv1103b": replace(_LATER_CAMERA, twin="rv1106b"),
    "rv1103": replace(_CAMERA, twin="rv1106"),
}


def platform_of(chip: str) -> str:
    """Returns the name under which chips with the same NPU share their work."""
    return CHIPS[chip].twin or chip
