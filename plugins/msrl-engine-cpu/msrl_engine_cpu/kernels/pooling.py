"""Kernels for max pooling, on images with channels last. A table lists the pixels in each output's window."""

from msrl_engine_cpu.kernels.code import Arguments, Variable, constant, loop, vectors, where


def maximum(arguments: Arguments) -> None:
    """Write each window's maximum, and the pixel where that first occurs. A NaN beats all before it."""
    outputs, channels = arguments.integers(2)
    values, positions, windows = (arguments.matrix(dtype) for dtype in ("float32", "int32", "int32"))
    (size,), image = arguments.integers(1), arguments.matrix("float32")
    with loop(outputs) as output:
        for channel, mask in vectors(channels):
            first = windows(output)[0]
            best, position = Variable(image(first.to("int64")).load(channel, mask)), Variable(first.splat())
            with loop(size, start=1) as index:
                pixel = windows(output)[index]
                value, held = image(pixel.to("int64")).load(channel, mask), best.value
                better = (value > held) | (value != value)
                best.value, position.value = where(better, value, held), where(better, pixel, position.value)
            values(output).store(channel, best.value, mask)
            positions(output).store(channel, position.value, mask)


def maximum_gradient(arguments: Arguments) -> None:
    """Fill one image's gradient: each output's goes to the pixel that held its maximum."""
    outputs, channels = arguments.integers(2)
    gradients, positions, windows = (arguments.matrix(dtype) for dtype in ("float32", "int32", "int32"))
    (size, pixels), image = arguments.integers(2), arguments.matrix("float32")
    for element, mask in vectors(pixels * channels):
        image(0).store(element, constant(0, "float32"), mask)
    with loop(outputs) as output:
        for channel, mask in vectors(channels):
            left, position = Variable(gradients(output).load(channel, mask)), positions(output).load(channel, mask)
            with loop(size) as index:
                pixel = windows(output)[index]
                target, here = image(pixel.to("int64")), position == pixel
                target.store(channel, target.load(channel, mask) + where(here, left.value, 0), mask)
                left.value = where(here, 0, left.value)  # a short window repeats its pixels
