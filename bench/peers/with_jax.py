"""The MLP, recurrent, loop and derivative workloads of bench/ in JAX, compiled.

Training is one `scan` over the whole data set, so no Python runs between steps.
"""

import itertools
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import jax
import jax_loops
import numpy as np
import protocol
from jax import Array
from jax import numpy as jnp
from protocol import EXAMPLES, HIDDEN_WIDTH, INPUT_WIDTH, SEQUENCES, STEPS, Step

Layers = list[tuple[Array, Array]]
State = tuple[Array, Array]
Cell = Callable[[Array, State], State]  # From the gates' inputs and the old state to the new one.


class Program(NamedTuple):
    run: Step
    steps_per_run: int = 1


def compiled(function: Callable[..., object], *arguments: object) -> Step:
    return partial(jax.jit(function).lower(*arguments).compile(), *arguments)


def uniform(low: float, high: float, *shape: int) -> Array:
    values = np.random.default_rng(shape).random(shape, dtype=np.float32)
    return jax.device_put(low + (high - low) * values)


def weights(fan_in: int, *shape: int) -> Array:
    return uniform(-1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in), *shape)


def relu_mlp(widths: list[int], batch: int, unroll: int) -> Program:
    def loss(layers: Layers, x: Array, classes: Array) -> Array:
        for weight, bias in layers[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        weight, bias = layers[-1]
        log_odds = jax.nn.log_softmax(x @ weight + bias)
        return -jnp.take_along_axis(log_odds, classes[:, None], axis=1).mean()

    def step(layers: Layers, examples: tuple[Array, Array]) -> tuple[Layers, Array]:
        value, gradients = jax.value_and_grad(loss)(layers, *examples)
        return jax.tree.map(lambda w, g: w - 0.003 * g, layers, gradients), value

    layers = [(weights(a, a, b), weights(a, b)) for a, b in itertools.pairwise(widths)]
    count = EXAMPLES // batch
    classes = uniform(0, widths[-1], count, batch).astype(jnp.int32)
    data = uniform(0, 1, count, batch, widths[0]), classes
    return Program(compiled(partial(jax.lax.scan, step, unroll=unroll), layers, data), count)


def tanh_cell(gates: Array, state: State) -> State:
    return jnp.tanh(gates), state[1]


def lstm_cell(gates: Array, state: State) -> State:
    write, forget, candidate, read = jnp.split(gates, 4, axis=1)
    c = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    return jax.nn.sigmoid(read) * jnp.tanh(c), c


def sequence(cell: Cell, unroll: int, parameters: list[Array], x: Array) -> Array:
    w_ih, w_hh, b_ih, b_hh = parameters

    def step(state: State, projected: Array) -> tuple[State, Array]:
        state = cell(projected + state[0] @ w_hh, state)
        return state, state[0]

    zeros = jnp.zeros((SEQUENCES, HIDDEN_WIDTH))
    return jax.lax.scan(step, (zeros, zeros), x @ w_ih + b_ih + b_hh, unroll=unroll)[1]


def recurrent_operands(gates: int) -> tuple[list[Array], Array]:
    shapes = [(INPUT_WIDTH,), (HIDDEN_WIDTH,), (), ()]
    parameters = [weights(HIDDEN_WIDTH, *shape, gates * HIDDEN_WIDTH) for shape in shapes]
    return parameters, uniform(-1, 1, STEPS, SEQUENCES, INPUT_WIDTH)


def cell_loop() -> Program:
    def loss(parameters: list[Array], x: Array) -> Array:
        w_ih, w_hh, b_ih, b_hh = parameters
        h = jnp.zeros((SEQUENCES, HIDDEN_WIDTH))
        for t in range(STEPS):
            h = jnp.tanh(x[t] @ w_ih + b_ih + h @ w_hh + b_hh)
        return h.sum()

    return Program(compiled(jax.value_and_grad(loss), *recurrent_operands(gates=1)))


def whole_layer(cell: Cell, gates: int) -> Program:
    def both_passes(parameters: list[Array], x: Array, upstream: Array) -> object:
        output, backward = jax.vjp(partial(sequence, cell, 8), parameters, x)
        return output, backward(upstream)

    upstream = uniform(-1, 1, STEPS, SEQUENCES, HIDDEN_WIDTH)
    return Program(compiled(both_passes, *recurrent_operands(gates), upstream))


def descent(make: Callable[..., jax_loops.Problem], *arguments: int) -> Program:
    with jax.enable_x64():
        problem = make(*arguments)
        zeros = [jnp.zeros_like(weight) for weight in problem.weights]
        step = compiled(partial(jax_loops.adam_step, problem), problem.weights, zeros, zeros)
    return Program(jax.enable_x64()(step))


def derivative(transform: Callable[..., Callable[..., Array]], widths: list[int]) -> Program:
    def network(x: Array, layers: Layers) -> Array:
        for weight, bias in layers[:-1]:
            x = jnp.tanh(x @ weight + bias)
        return x @ layers[-1][0] + layers[-1][1]

    layers = [(weights(a, a, b), weights(a, b)) for a, b in itertools.pairwise(widths)]
    return Program(compiled(transform(network), uniform(-1, 1, widths[0]), layers))


# Each workload's ways to be written, of which the fastest counts.
WORKLOADS: dict[str, list[Callable[[], Program]]] = {
    **{
        name: [partial(relu_mlp, widths, batch, n) for n in (1, 8) if n <= EXAMPLES // batch]
        for name, (widths, batch) in protocol.RELU_MLPS.items()
    },
    "rnn_cell_loop": [cell_loop],
    "rnn_layer": [partial(whole_layer, tanh_cell, gates=1)],
    "lstm_layer": [partial(whole_layer, lstm_cell, gates=4)],
    **{
        make.__name__: [partial(descent, make, unroll) for unroll in (1, 4)]
        for make in (jax_loops.pendulum, jax_loops.kalman, jax_loops.scalar_ode)
    },
    "maml": [partial(descent, jax_loops.maml)],
    **{
        name: [partial(derivative, transform, protocol.DERIVATIVES[name])]
        for name, transform in (
            ("jacobian_tall", jax.jacfwd),
            ("jacobian_wide", jax.jacrev),
            ("hessian", jax.hessian),
        )
    },
}
WORKLOADS |= {
    f"{name}_compiled": WORKLOADS[name] for name in ("pendulum", "kalman", "scalar_ode", "maml")
}


def main() -> None:
    device, threads, workloads = protocol.read_request()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The other peers share the GPU.
    jax.config.update("jax_default_matmul_precision", "highest")
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
        # XLA sizes its thread pool by the cores that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    elif jax.default_backend() != "gpu":
        sys.exit(0)

    with ThreadPoolExecutor() as pool:
        programs = [
            (name, pool.submit(make)) for name in workloads for make in WORKLOADS.get(name, [])
        ]
    protocol.wait_for_turn(f"JAX {jax.__version__}")
    for name, program in programs:
        run, steps = program.result()
        protocol.report(name, "jax", protocol.microseconds(run, jax.block_until_ready) / steps)


if __name__ == "__main__":
    main()
