import numpy as np
import pytest
from pytest import approx

from gateway.contract.fields import MULTITASK, Feature, outputs_of
from gateway.contract.inputs import Controls
from gateway.nets import detections
from gateway.nets.detections import Objects, Pose
from gateway.nets.detr import Detr
from gateway.nets.inputs import Crop
from gateway.steps import posture
from gateway.steps.emotions import Emotions
from gateway.steps.lying_people import find_people_turned
from gateway.steps.tensors import blank_outputs


def test_controls_survive_the_trip_as_tensors():
    for controls in (Controls(), Controls(frozenset({Feature.BODIES}), 0.0, 12.5, 2, (300, 405))):
        assert Controls.of_row({n: t[None] for n, t in controls.tensors().items()}, 0) == controls


def test_faces_are_filtered_clipped_and_read_in_chunks_of_twelve():
    crops = []

    def net(batch):
        crops.append(batch)
        widths = {
            "action_units_classifications": 8,
            "basic_emotions_classifications": 7,
            "valence": 1,
            "arousal": 1,
        }
        return {name: np.ones((len(batch), width)) for name, width in widths.items()}

    inputs = blank_outputs(outputs_of(MULTITASK), 1) | {"images": np.ones((1, 3, 405, 720), "f4")}
    off_frame, small, doubtful, cut = (
        (730, 0, 900, 99),
        (0, 0, 74, 99),
        (0, 0, 99, 99),
        (640, -50, 800, 160),
    )
    inputs["face_bboxes"][0, :16] = [off_frame, small, doubtful, cut, *[(0, 0, 80, 80)] * 12]
    inputs["face_scores"][0, :16, 0] = [1, 1, 0.9, *[0.96] * 13]

    outputs = Emotions({"min_score": "0.95", "min_face_size": "75"}, lambda _: net)(inputs)

    assert [len(batch) for batch in crops] == [12, 1]
    assert outputs["filtered_face_bboxes"][0, 0].tolist() == [640, 0, 720, 160]
    assert outputs["filtered_face_becs"][0].any(axis=1).tolist() == [True] * 13 + [False] * 115
    assert crops[0][0, 0, 50] == approx([0] * 25 + [1] * 50 + [0] * 25)


@pytest.mark.parametrize("angle", [0, 0.7, np.pi / 2])
@pytest.mark.parametrize("side", [50, 300])
def test_a_point_in_a_crop_maps_back_to_where_it_was(angle, side):
    image = np.zeros((200, 300, 3), np.uint8)
    image[86:94, 156:164] = 255
    crop = Crop(np.array([150.0, 100.0]), side, 128, angle)

    weights = crop.cut(image)[..., 0]
    centre = (np.indices(weights.shape)[::-1] * weights).sum(axis=(1, 2)) / weights.sum() + 0.5

    assert crop.to_image(centre) == approx([160, 90], abs=0.2)


def test_a_person_in_a_turned_frame_maps_back():
    def white_box(view):
        rows, columns = np.nonzero(view[..., 0] > 128)
        low, high = (np.array([f(columns), f(rows)]) / view.shape[1::-1] for f in (np.min, np.max))
        return [np.r_[(low + high) / 2, high - low]]

    def net(pixels):
        scores = np.zeros((len(pixels), 1, 92))
        scores[..., 1] = 0.9
        return {"scores": scores, "boxes": np.array([white_box(view) for view in pixels])}

    image = np.zeros((405, 720, 3), np.uint8)
    image[300:380, 50:350] = 255

    parameters = {"detector_pixels": 720 * 405, "object_score": 0.7, "turned_score": 0.5}
    detector = Detr(parameters, lambda _: net)
    (found,) = find_people_turned([image], lambda views: detector.find(views, 0.5), 0.5)

    assert found.boxes == approx(np.array([[50, 300, 350, 380]]), abs=2)


NO_BEDS = np.zeros((0, 4))
ACTIONS = ["standing", "sitting", "lying", "bending", "crouching"]


def pose(nose, shoulder, hip, knee, ankle, fit=0.7, knees_seen=1, whole=1):
    joints = np.repeat([shoulder, shoulder, shoulder, hip, knee, ankle], 2, axis=0)
    return Pose(
        np.c_[joints, np.ones(12)], np.tile([*nose, 1], (5, 1)), 1.0, fit, knees_seen, whole
    )


@pytest.mark.parametrize(
    ("action", "box", "joints"),
    [
        (
            "standing",
            (300, 50, 380, 350),
            [(340, 70), (340, 100), (340, 200), (340, 270), (340, 340)],
        ),
        (
            "sitting",
            (300, 120, 420, 350),
            [(330, 140), (330, 170), (330, 270), (400, 275), (400, 340)],
        ),
        (
            "bending",
            (300, 170, 450, 350),
            [(440, 200), (410, 185), (320, 200), (325, 270), (320, 340)],
        ),
        (
            "crouching",
            (300, 190, 410, 350),
            [(390, 210), (375, 235), (320, 320), (390, 300), (345, 340)],
        ),
        (
            "lying",
            (200, 300, 500, 370),
            [(220, 330), (250, 335), (350, 335), (420, 335), (490, 335)],
        ),
    ],
)
def test_actions_follow_the_box_and_the_joints(action, box, joints):
    scores, fallen = posture.judge(np.array(box, float), pose(*joints), NO_BEDS, (405, 720))

    assert ACTIONS[scores.argmax()] == action
    assert scores.sum() == approx(1)
    assert (fallen > 0.5) == (action == "lying")


@pytest.mark.parametrize(
    ("bottom", "by_both_nets", "fallen"),
    [(340, True, False), (340, False, True), (322, True, True)],
)
def test_a_bed_excuses_lying_only_if_its_side_shows_below_the_body(bottom, by_both_nets, fallen):
    box, guess = np.array([200.0, 250, 500, 320]), pose(*[(350, 285)] * 5, fit=0.1, whole=0)
    bed = Objects(np.array([[100.0, 200, 600, bottom]]), np.ones(1), np.array([detections.BED]))
    beds = posture.beds(bed, bed if by_both_nets else bed[:0])
    assert (posture.judge(box, guess, beds, (405, 720))[1] > 0.5) == fallen


BUST = [(350, 240), (350, 320), (350, 380), (350, 390), (350, 395)]


@pytest.mark.parametrize(
    ("box", "guess"),
    [
        ((300, 200, 400, 405), pose(*BUST)),
        ((300, 200, 400, 500), pose(*BUST, knees_seen=0)),
        ((230, 230, 470, 395), pose(*[(350, 335)] * 5, fit=0.1, whole=0)),
        ((250, 355, 450, 405), pose(*[(350, 380)] * 5, fit=0.1, whole=0)),
    ],
    ids=["cut off", "behind a table", "a wide bust", "the top of a head"],
)
def test_without_legs_there_is_no_action_and_no_fall(box, guess):
    scores, fallen = posture.judge(np.array(box, float), guess, NO_BEDS, (405, 720))
    assert (scores.any(), (fallen or 0) < 0.2) == (False, True)


WHOLE, TO_THE_WAIST, CHILD = (100, 50, 200, 350), (102, 51, 198, 180), (120, 200, 180, 350)


@pytest.mark.parametrize(
    ("found", "kept"),
    [
        ([TO_THE_WAIST, WHOLE], [WHOLE]),
        ([WHOLE, (100, 50, 280, 350)], [WHOLE]),
        ([WHOLE, CHILD], [WHOLE, CHILD]),
        ([], []),
    ],
    ids=["boxed twice", "boxed with a neighbour", "a child in front", "nobody"],
)
def test_one_person_gets_one_box(found, kept):
    scores = np.array([0.95, 0.9])[: len(found)]
    people = Objects(np.array(found, float).reshape(-1, 4), scores, np.zeros(len(found)))
    ranked = people.one_for_each_person(discount=0.35)
    assert list(map(tuple, ranked[ranked.scores > 0.35].boxes)) == kept
    assert (len(ranked), list(ranked.scores[:1])) == (len(found), list(scores[:1]))
