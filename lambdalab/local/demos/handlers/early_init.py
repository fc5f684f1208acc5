import time
from concurrent.futures import ThreadPoolExecutor


def load_rate() -> float:
    time.sleep(0.3)  # stands for a network call
    return 0.2


rate = ThreadPoolExecutor(1).submit(load_rate)  # init starts it, but does not wait


def handler(event: dict, context: object) -> dict:
    print("ready" if rate.done() else "waiting for init")
    return {"rate": rate.result()}  # waits only if the rate has not loaded yet
