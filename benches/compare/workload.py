"""Python programs to profile. Usage: workload.py busy|paced|idle|forks|threads"""

import json
import re
import subprocess
import sys
import threading
import time
from collections import Counter


def request(number: int) -> None:
    orders = [{"id": n, "item": f"part-{n * number % 97}", "price": n / 7} for n in range(200)]
    text = json.dumps(sorted(orders, key=lambda order: str(order["item"])))
    Counter(re.findall(r"part-(\d+)", text)).most_common(5)
    sum(order["price"] * (order["id"] % 3) for order in json.loads(text))


def busy() -> None:
    for number in range(100):
        request(number)


def paced() -> None:
    """Does a fixed amount of work for each line of input, and prints the CPU time that it took."""
    input()
    start = time.process_time()
    for _ in range(10):
        busy()
    print(time.process_time() - start, flush=True)


def idle() -> None:
    time.sleep(3600)


def forks() -> None:
    subprocess.run(["true"], check=True)


def threads() -> None:
    thread = threading.Thread(target=request, args=[1])
    thread.start()
    thread.join()


if __name__ == "__main__":
    step = {step.__name__: step for step in (busy, paced, idle, forks, threads)}[sys.argv[1]]
    busy()
    print("ready", flush=True)
    while True:
        step()
