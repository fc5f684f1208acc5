"""Seeded applications of many functions, for timing whole answers. They use only what the first release could read."""

import numpy as np

import lambdalab as ll

SERVICE_FUNCTIONS = 6
RATE_PER_FUNCTION = 200 / 30  # requests a second from outside


def stack(functions: int, seed: int, is_one_application: bool) -> ll.Scenario:
    """Services of six functions and a database each.

    A service has three API routes, a function that one of them calls, a queue's worker and an asynchronous notifier.
    Each of its limits is met at between 3 and 30 times today's traffic. In one application, every service also reads
    one shared cache, so that none can be simulated without the others.
    """
    rng = np.random.default_rng(seed)
    services = functions // SERVICE_FUNCTIONS
    rates = rng.dirichlet(np.full(services, 4.0)) * RATE_PER_FUNCTION * functions
    all_functions, dependencies = {}, {}
    for index, rate_per_s in enumerate(rates):
        all_functions |= _service(f"s{index}", rate_per_s, rng, is_one_application)
        queries_at_once = 1.5 * rate_per_s * 0.012
        dependencies[f"s{index}_db"] = ll.Dependency(
            latency_s=ll.LogNormal(median=0.01, p99=0.05), workers=int(np.ceil(queries_at_once * rng.uniform(4, 30)))
        )
    if is_one_application:
        dependencies["cache"] = ll.Dependency(latency_s=0.002, workers=functions)
    return ll.Scenario(functions=all_functions, dependencies=dependencies, account={"concurrency": 50 * functions})


def _service(name: str, rate_per_s: float, rng: np.random.Generator, uses_cache: bool) -> dict[str, ll.Function]:
    def function(median_s: float, **settings: object) -> ll.Function:
        return ll.Function(
            duration_s=ll.LogNormal(median=median_s, p99=4 * median_s),
            init_s=round(rng.uniform(0.2, 1), 2),
            memory_mb=int(rng.choice([512, 1_024, 2_048])),
            memory_used_mb=int(rng.uniform(80, 300)),
            cpu_share=float(rng.choice([0, 0.05, 0.5])),
            timeout_s=20,
            **settings,
        )

    reads, writes, searches = (ll.Poisson(rate_per_s=rate_per_s * share) for share in (0.6, 0.25, 0.15))
    query, cache = ll.Step(uses=f"{name}_db"), [ll.Step(uses="cache")] * uses_cache
    workers_at_once = 0.25 * rate_per_s * 0.4
    queue = ll.SQS(
        batch_size=1,
        visibility_timeout_s=120,
        max_receive_count=5,
        maximum_concurrency=max(int(workers_at_once * rng.uniform(3, 30)), 2),
    )
    return {
        f"{name}_read": function(rng.uniform(0.02, 0.08), traffic=reads, steps=[*cache, query]),
        f"{name}_write": function(
            rng.uniform(0.04, 0.1), traffic=writes, steps=[query, ll.Step(sends=f"{name}_worker", latency_s=0.01)]
        ),
        f"{name}_search": function(
            rng.uniform(0.1, 0.2),
            traffic=searches,
            steps=[ll.Step(calls=f"{name}_rank")],
            reserved=int(0.15 * rate_per_s * 0.3 * rng.uniform(5, 30)) + 10,
        ),
        f"{name}_rank": function(rng.uniform(0.03, 0.1), steps=[query]),
        f"{name}_worker": function(
            0.3, trigger=queue, steps=[query, query, ll.Step(sends=f"{name}_notify", latency_s=0.01)]
        ),
        f"{name}_notify": function(rng.uniform(0.05, 0.2), trigger=ll.Async()),
    }
