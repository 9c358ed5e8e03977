"""The bodies and furniture of `multitask`."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from gateway import nets
from gateway.contract.fields import Feature
from gateway.contract.inputs import ON_SUSPICION
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Tensors
from gateway.nets.detections import Objects, Pose, PoseNet, with_more
from gateway.steps import posture
from gateway.steps.cascade import Cascade
from gateway.steps.heads import Heads
from gateway.steps.lying_people import are_sideways, find_people_turned, suspects
from gateway.steps.tensors import FrameTask

_LEAST_PRESENCE = 0.02
_WITHIN = 0.8
_GUESS = 0.2


class ObjectFinder:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._cascade = Cascade(parameters, net)
        self._detector = self._cascade.detector
        self._pose_net: PoseNet = nets.chosen("pose_net", parameters, net)
        self._heads = Heads(parameters, net, square=False)
        self._most_poses = int(parameters["most_poses"])
        self._least_pose_size = float(parameters["least_pose_size"])

    def __call__(self, tasks: list[FrameTask]) -> None:
        """Each net is called for all the frames together."""
        seen, first = self._cascade.find(tasks)
        for task, found in zip(tasks, seen, strict=True):
            if Feature.FURNITURE in task.controls.features:
                _write_furniture(self._kept(task, found.furniture()), task.rows)
        wanted = [at for at, task in enumerate(tasks) if Feature.BODIES in task.controls.features]
        self._find_bodies(
            [tasks[at] for at in wanted], [seen[at] for at in wanted], [first[at] for at in wanted]
        )

    def _find_bodies(
        self, tasks: list[FrameTask], seen: list[Objects], first: list[Objects]
    ) -> None:
        people = [
            self._each_once(task, found)[: len(task.rows["body_bboxes"])]
            for task, found in zip(tasks, self._people(tasks, seen), strict=True)
        ]
        posed = list(map(self._worth_a_pose, tasks, people))
        poses = self._pose_net.find(
            [task.picture for task in tasks],
            [found.boxes[rows] for found, rows in zip(people, posed, strict=True)],
        )
        for at, task in enumerate(tasks):
            by_row = dict(zip(posed[at], poses[at], strict=True))
            _write_bodies(task, people[at], by_row, posture.beds(self._sure(seen[at]), first[at]))
        self._unjudge_sideways(tasks, first)
        bodies = [(t, row) for t in tasks for row in np.flatnonzero(t.rows["body_scores"])]
        crops = [(task.picture, task.rows["body_bboxes"][row]) for task, row in bodies]
        for name, values in self._heads.read(crops).items():
            for (task, row), own in zip(bodies, values, strict=True):
                task.rows[name][row] = own

    def _unjudge_sideways(self, tasks: list[FrameTask], first: list[Objects]) -> None:
        """In a still that lies on its side, so does everyone. A stream is told its way up."""
        odd = [
            at
            for at, task in enumerate(tasks)
            if task.controls.retry_turned_below == ON_SUSPICION
            and (task.rows["body_action_scores"][:, posture.LYING] >= 0.5).any()
        ]
        pictures, upright = [tasks[at].picture for at in odd], [first[at] for at in odd]
        for at in compress(odd, are_sideways(pictures, upright, self._cascade.quick_look)):
            tasks[at].rows["body_action_scores"][:] = tasks[at].rows["body_fall_scores"][:] = 0

    def _people(self, tasks: list[FrameTask], seen: list[Objects]) -> list[Objects]:
        people = [found.people() for found in seen]
        lacking, suspected = self._worth_turning(tasks, people)
        detector, cascade = self._detector, self._cascade
        # Once a closer look is turned, the quick detector does as well as the other.
        for retried, look in (
            (lacking, lambda some: list(map(cascade.on_our_scale, cascade.quick_look(some)))),
            (suspected, lambda some: detector.find(some, detector.turned_score)),
        ):
            pictures = [tasks[at].picture for at in retried]
            turned = find_people_turned(pictures, look, detector.turned_score)
            for at, more in zip(retried, turned, strict=True):
                people[at] = with_more(people[at], more)
        return people

    def _worth_turning(
        self, tasks: list[FrameTask], people: list[Objects]
    ) -> tuple[list[int], list[int]]:
        """Those that lack someone who is expected, and the stills in which someone is suspected."""
        lacking, empty = [], []
        for at, task in enumerate(tasks):
            found, expected = len(self._sure(people[at])), task.controls.retry_turned_below
            if found < expected:
                lacking.append(at)
            elif not found and expected == ON_SUSPICION:
                empty.append(at)
        pictures, faint = [tasks[at].picture for at in empty], [people[at] for at in empty]
        return lacking, list(compress(empty, suspects(pictures, faint, self._cascade.glance)))

    def _sure(self, found: Objects) -> Objects:
        return found[found.scores >= self._detector.default_score]

    def _kept(self, task: FrameTask, found: Objects) -> Objects:
        return found[found.scores >= task.min_score(self._detector.default_score)]

    def _each_once(self, task: FrameTask, people: Objects) -> Objects:
        """Drops a person's second box, unless `min_score` is far below the default."""
        discount = self._detector.default_score / 2
        return self._kept(task, self._kept(task, people).one_for_each_person(discount))

    def _worth_a_pose(self, task: FrameTask, people: Objects) -> Array:
        sides = boxes.long_sides(people.boxes)
        rows = np.argsort(-sides * people.scores, kind="stable")
        return rows[sides[rows] >= self._least_pose_size * task.scale][: self._most_poses]


def _write_bodies(task: FrameTask, people: Objects, poses: dict[int, Pose], beds: Array) -> None:
    rows, shape = task.rows, task.picture.shape[:2]
    judged = {at: posture.judge(people.boxes[at], poses[at], beds, shape) for at in poses}
    lying = [at for at, (actions, _) in judged.items() if actions.argmax() == posture.LYING]
    upright = [at for at, pose in poses.items() if pose.whole >= 0.5 and at not in lying]
    for row, at in enumerate(_but_for_limbs(people.boxes, lying, upright)):
        rows["body_bboxes"][row], rows["body_scores"][row] = people.boxes[at], people.scores[at]
        # A pose net is seldom sure of a lying person, so a wide box is judged without it.
        if at in poses and (poses[at].presence >= _LEAST_PRESENCE or at in lying):
            actions, fallen = judged[at]
            points = _scored(poses[at], shape)
            rows["body_head_keypoints"][row] = points[:5]
            rows["body_joints_keypoints"][row] = points[5:]
            rows["body_action_scores"][row] = actions
            rows["body_fall_scores"][row] = (0, 0) if fallen is None else (1 - fallen, fallen)


def _scored(pose: Pose, shape: tuple[int, ...]) -> Array:
    """A joint at or past the picture's edge is a guess."""
    points: Array = np.r_[pose.head, pose.joints]
    is_inside = ((points[:, :2] > 1) & (points[:, :2] < np.subtract(shape[::-1], 1))).all(axis=1)
    points[:, 2] *= pose.presence * np.where(is_inside, 1, _GUESS)
    return points


def _but_for_limbs(found: Array, lying: list[int], upright: list[int]) -> list[int]:
    """The head or the legs of someone who lies often get a box of their own."""
    areas = boxes.areas(found)
    parts = (boxes.shares_inside(found, found[lying]) > _WITHIN) & (areas[:, None] < areas[lying])
    return [at for at, is_part in enumerate(parts.any(axis=1)) if at in upright or not is_part]


def _write_furniture(furniture: Objects, rows: Tensors) -> None:
    furniture = furniture[: len(rows["furniture_bboxes"])]
    rows["furniture_bboxes"][: len(furniture)] = furniture.boxes
    rows["furniture_scores"][: len(furniture), 0] = furniture.scores
    rows["furniture_classifications"][: len(furniture)] = furniture.labels
