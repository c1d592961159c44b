"""Plays anything that `leo_ros.read` takes as if it were a live camera."""

from __future__ import annotations

from collections.abc import Iterator

from leo_ros.errors import InputError
from leo_ros.nodes.base import ERROR, OK, BaseNode, Health, run
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.nodes.settings import PlayerSettings
from leo_ros.sensors.files import read
from leo_ros.sensors.frame import Frame


class PlayerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("leo_player")
        self._settings = self.read_settings(PlayerSettings)
        if not self._settings.play:
            raise InputError("set the parameter play to a folder of frames, a cloud file or a bag")
        self._output = CameraOutput(self, next(read(self._settings.play)))
        self._frames = self._play()
        self._played = 0
        self._state = OK, "waiting for a subscriber"
        self.every(1 / self._settings.rate, self._tick)
        self.report(playback=self._health)

    def _tick(self) -> None:
        if (self._played or self._output.has_listener) and (frame := next(self._frames, None)):
            self._output.publish(frame)
            self._played += 1

    def _play(self) -> Iterator[Frame]:
        self._state = OK, "playing"
        try:
            while True:
                for frame in read(self._settings.play):
                    yield frame
                if self._settings.ending != "loop":
                    break
        except InputError as error:
            self._state = ERROR, str(error)
            return
        self._state = OK, "finished"
        while self._settings.ending == "hold":
            yield frame

    def _health(self) -> Health:
        return *self._state, {"frames": self._played}


def main() -> None:
    run(PlayerNode)
