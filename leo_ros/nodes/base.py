"""What every node shares: parameters, diagnostics, workers and a main loop that survives."""

from __future__ import annotations

import gc
import math
import os
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import fields
from typing import Any, Generic, NoReturn, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from leo_ros.errors import LeoError
from leo_ros.nodes.settings import parse
from leo_ros.nodes.transport import allow_large_messages
from leo_ros.skills.arm import Code, Failure

T = TypeVar("T")
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
Health = tuple[bytes, str, dict[str, Any]]
"""A diagnostic level, its message, and figures."""
WIND_DOWN = 2.0
"""The most seconds for `BaseNode.wind_down`."""
REQUESTS = QoSProfile(depth=400)
"""Of services and clients. With the usual ten, a burst would lose requests and replies."""


def latched(depth: int = 1) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class BaseNode(Node):
    ending = False
    """From here on, the workers find their publishers gone."""
    missed_ticks = 0
    """Periods of the timers of `every` that passed without a call."""

    def wind_down(self) -> bool:
        """Called, while the node still spins, from a signal until it says that it may end."""
        return True

    def create_service(self, *arguments: Any, **options: Any) -> Any:
        return super().create_service(*arguments, **{"qos_profile": REQUESTS, **options})

    def create_client(self, *arguments: Any, **options: Any) -> Any:
        """A client's queue also takes the replies to all other clients of its service."""
        return super().create_client(*arguments, **{"qos_profile": REQUESTS, **options})

    def read_settings(self, kind: type[T]) -> T:
        """Declares a read-only parameter for each field of a settings class."""
        items = fields(kind)  # type: ignore[arg-type]
        values = {x.name: self.parameter(x.name, x.default, x.metadata["about"]) for x in items}
        return parse(kind, values)

    def parameter(self, name: str, default: Any, about: str = "") -> Any:
        """Declares it read-only, and gives its value. Dynamic typing lets users write 5 for 5.0."""
        descriptor = ParameterDescriptor(description=about, read_only=True, dynamic_typing=True)
        return self.declare_parameter(name, default, descriptor).value

    def now(self) -> float:
        """Seconds on the clock of the stamps."""
        return self.get_clock().now().nanoseconds * 1e-9

    def every(self, seconds: float, callback: Callable[[], object]) -> Any:
        """A timer that keeps ticking when simulated time stands still."""
        start, last = time.monotonic(), math.inf

        def tick() -> None:
            nonlocal last
            period = (time.monotonic() - start) // seconds
            self.missed_ticks += int(max(period - last - 1, 0))
            last = period
            callback()

        return self.create_timer(seconds, tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def report(self, **checks: Callable[[], Health]) -> None:
        """Publishes these checks on /diagnostics each second, and logs when one changes."""
        publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        logged: dict[str, str] = {}
        node = self.get_fully_qualified_name()

        def publish() -> None:
            array = DiagnosticArray()
            array.header.stamp = self.get_clock().now().to_msg()
            for name, check in checks.items():
                level, message, figures = check()
                figures = figures | {"missed_ticks": self.missed_ticks}
                status = DiagnosticStatus(level=level, name=f"{node}: {name}", message=message)
                status.hardware_id = node
                status.values = [KeyValue(key=k, value=str(v)) for k, v in figures.items()]
                array.status.append(status)
                gist = re.sub(r"[\d.]+", "", message)
                if logged.get(name) != gist and level == OK:
                    self.get_logger().info(f"{name}: {message}")
                elif logged.get(name) != gist:
                    self.get_logger().warning(f"{name}: {message}")
                logged[name] = gist
            publisher.publish(array)

        self.every(1.0, publish)

    def explain(self, error: Exception) -> str:
        """The cause in words. An unforeseen error also gets its traceback logged."""
        if isinstance(error, LeoError):
            return str(error)
        if not self.ending:
            trace = "".join(traceback.format_exception(error))
            self.get_logger().error(trace, throttle_duration_sec=5.0)
        return f"{type(error).__name__}: {error}"


class Jobs:
    """Lets a callback await another thread's work, while the executor goes on."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._sleepers: list[Future] = []
        self.wake = node.create_guard_condition(self._on_wake).trigger
        """Has every `give_up` asked again."""

    async def run(
        self, pool: Executor, work: Callable[[], T], give_up: Callable[[], bool] = bool
    ) -> T:
        """What `work` returns or raises. Raises Failure with CANCELLED once `give_up` is true."""
        job = pool.submit(work)
        job.add_done_callback(lambda _: self._node.ending or self.wake())
        while not job.done() and not give_up():
            self._sleepers.append(sleeper := Future(executor=self._node.executor))
            await sleeper
        if give_up():
            job.cancel()
            raise Failure(Code.CANCELLED, "The goal was cancelled.")
        return job.result()

    def _on_wake(self) -> None:
        while self._sleepers:
            self._sleepers.pop().set_result(None)


class Worker(Generic[T]):
    """A thread that handles only the newest of the items given to it, and outlives any failure.

    `nice` lowers its priority, and that of the threads which it starts.
    """

    def __init__(
        self, node: BaseNode, handle: Callable[[T], None], period: float = 0.0, nice: int = 0
    ) -> None:
        self.failing = False
        """Whether the latest item failed."""
        self.failures = 0
        self.failed_at = -math.inf
        self.error = ""
        """The cause of the latest failure."""
        self._items: list[T] = []
        self._changed = threading.Condition()
        threading.Thread(target=self._run, args=(node, handle, period, nice), daemon=True).start()

    def submit(self, item: T) -> None:
        with self._changed:
            self._items[:] = [item]
            self._changed.notify()

    def _run(self, node: BaseNode, handle: Callable[[T], None], period: float, nice: int) -> None:
        os.nice(nice)  # On Linux, of this thread alone.
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items)
                item = self._items.pop()
            start = time.monotonic()
            try:
                handle(item)
                self.failing = False
            except Exception as error:
                self.error, self.failed_at = node.explain(error), time.monotonic()
                self.failing = True
                self.failures += 1
            time.sleep(max(0.0, start + period - time.monotonic()))


def run(create: Callable[[], BaseNode]) -> NoReturn:
    """Spins a node until a signal ends it, or until the process named in LEO_PARENT is gone."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    allow_large_messages()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = create()
    except LeoError as error:
        sys.exit(f"error: {error}")
    gc.freeze()  # Or a full collection stalls every callback, a watchdog's too.
    sys.setswitchinterval(0.001)  # After each kernel, a thread may wait this long for the GIL.
    signals: list[int] = []
    # A closed terminal or a lost ssh session sends SIGHUP, unless nohup has it ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: signals.append(received))
    parent = os.environ.get("LEO_PARENT")
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    deadline = math.inf
    while time.monotonic() < deadline:
        try:
            if signals or parent not in (None, str(os.getppid())):
                deadline = min(deadline, time.monotonic() + WIND_DOWN)
                if node.wind_down():
                    break
            executor.spin_once(timeout_sec=0.2)
        except Exception as error:
            node.get_logger().error(node.explain(error), throttle_duration_sec=5.0)
    node.ending = True
    try:
        node.destroy_node()
        rclpy.try_shutdown()
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(0)  # A worker may be deep inside a model, where it cannot be interrupted.
