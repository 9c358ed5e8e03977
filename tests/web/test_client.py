"""The TypeScript client: in a browser, in Node, and in the sign-up example."""

import json
import re
import shutil
import subprocess

import pytest
from PIL import Image
from playwright.sync_api import expect
from pytest import approx

from tests.support.browser import KEY
from tests.support.images import CREW, ROOT, SAMPLES, boxes, painted, saved, stored_as
from tests.support.service import environment, free_port, on, program, serving
from tests.support.videos import LYING, SIZE, STANDING, a_fall, video

pytestmark = pytest.mark.slow


def in_page(page, script, **files):
    """Runs the script, with `Client` and a Blob for each file. `sizes` lists what was uploaded."""
    for name, data in files.items():
        page.route(f"**/files/{name}", lambda route, _, data=data: route.fulfill(body=data))
    blobs = "".join(f"const {n} = await (await fetch('files/{n}')).blob();" for n in files)
    return page.evaluate(
        f"""async () => {{
          const {{ Client }} = await import("./web/client.js");
          const [url, sizes, real] = [location.href, [], fetch];
          {blobs}
          window.fetch = (to, given) => (sizes.push(given?.body?.size), real(to, given));
          try {{ {script} }} finally {{ window.fetch = real; }}
        }}"""
    )


def test_a_large_photo_is_shrunk_and_its_answer_is_in_its_own_pixels(real, api):
    photo = Image.open(SAMPLES / "astronaut.png").convert("RGB").crop((0, 0, 512, 384))
    photo = stored_as(photo.resize((5120, 3840)), 6, quality=98)
    script = """const client = new Client({ url }), options = { min_face_size: 700 };
      const cutOff = await client.analyze(photo.slice(0, 700_000)).catch((error) => error.code);
      return [await client.analyze(photo, options), sizes.at(-1), cutOff];"""

    (answer, sent, cut_off), whole = in_page(real, script, photo=photo), api.analyze(photo)

    assert (sent < len(photo) / 3, cut_off) == (True, "corrupt_image")
    assert answer["image"] == whole["image"]
    assert boxes(answer["faces"]) == approx(boxes(whole["faces"][:1]), abs=40)
    for kind, points in (("faces", "landmarks"), ("bodies", "joints")):
        assert answer[kind][0][points]["nose"] == approx(whole[kind][0][points]["nose"], abs=60)


def test_a_canvas_is_sent_whole_if_shrinking_made_a_face_too_small(page):
    script = f"""const canvas = new OffscreenCanvas(720, 405);
      canvas.getContext("2d").drawImage(await createImageBitmap(photo), 0, 0);
      const answer = await new Client({{ url, apiKey: "{KEY}", maxSide: 360 }}).analyze(canvas);
      return [answer.faces[0].emotion !== null, sizes.length];"""
    for side, requests in ((100, 1), (30, 2)):
        photo = saved(painted((720, 405), faces=[(100, 100, 100 + side, 100 + side)]))
        assert in_page(page, script, photo=photo) == [True, requests]


def test_an_address_needs_no_scheme(page):
    script = f"""const urls = [url, location.host, "/"];
      const clients = urls.map((url) => new Client({{ url, apiKey: "{KEY}", retries: 0 }}));
      return Promise.all(clients.map(async (each) => (await each.analyze(photo)).faces.length));"""
    assert in_page(page, script, photo=saved(painted(faces=[(100, 100, 200, 200)]))) == [1] * 3


def test_a_token_is_renewed_once_for_all_calls_and_retry_after_is_heeded(page):
    script = f"""const server = new Client({{ url, apiKey: "{KEY}" }}), seen = [];
      let asked = 0;
      const onResponse = ({{ status }}) => seen.push(status);
      const token = async () => asked++
        ? (await server.createToken({{ subject: "a", rate_limit: "2/second" }})).token : "stale";
      const client = new Client({{ url, token, onResponse, retries: 9 }});
      await Promise.all([1, 2, 3, 4, 5].map(() => client.analyze(photo)));
      const error = await new Client({{ url, token: () => "wrong" }}).models().catch((e) => e);
      return [asked, [...new Set(seen)].sort(), error.name, error.code, error.status];"""
    assert in_page(page, script, photo=saved(painted())) == [
        *(2, [200, 401, 429]),
        *("ApiError", "unauthorized", 401),
    ]


def test_a_stream_outlasts_its_token_and_a_token_server_that_fails(page):
    script = f"""const server = new Client({{ url, apiKey: "{KEY}" }});
      let asked = 0;
      async function token() {{
        if (++asked === 2) throw new TypeError("fetch failed");
        return (await server.createToken({{ subject: "b", ttl_s: asked > 1 ? 60 : 3 }})).token;
      }}
      const zones = [{{ name: "bed", kind: "rest", corners: [[0, 0], [1, 0], [1, 1]] }}];
      const stream = new Client({{ url, token }}).stream({{ zones, ignore_zone: [[0, 0, 9, 9]] }});
      const frames = [await stream.analyze(photo)];
      await new Promise((done) => setTimeout(done, 3500));
      frames.push(await stream.analyze(photo));
      return [asked, frames.map((reply) => reply.frame)];"""
    assert in_page(page, script, photo=saved(painted())) == [3, [0, 1]]


def test_an_alarm_can_be_closed_before_a_new_sockets_first_good_frame(page):
    script = f"""const stream = new Client({{ url, apiKey: "{KEY}" }}).stream();
      let [n, reply] = [0, null];
      const send = async (...frames) => {{
        for (const frame of frames) reply = await stream.analyze(frame, n++ / 5);
        return reply.open_alarms.length;
      }};
      const before = await send(...Array(5).fill(up), ...Array(15).fill(down));
      stream.close();
      await send(new Blob(["no picture"])).catch(() => {{}});
      stream.closeAlarm(1);
      return [before, await send(down), await send(down), reply.closed_alarms[0].reason];"""
    up, down = (saved(painted(SIZE, bodies=[box])) for box in (STANDING, LYING))
    assert in_page(page, script, up=up, down=down) == [1, 0, 0, "closed_by_hand"]


def test_a_stream_keeps_its_alarm_through_a_restart(blank, plain_triton, fall_card):
    start = "window.stream = new Client({ url }).stream({ features: ['bodies'] }); window.n = 0;"
    send = "window.sent = (async () => { const all = []; for (const frame of FRAMES) "
    send += "all.push(await stream.analyze(frame, n++ / 5)); return all; })();"
    up, down = (saved(painted(SIZE, bodies=[box])) for box in (STANDING, LYING))
    other = saved(painted(SIZE, bodies=[LYING, (620, 60, 690, 380)]))
    flags, port = ("--model-card", fall_card), free_port()

    with serving(*flags, port=port, **on(plain_triton)) as first:
        blank.goto(first.url)
        frames = "[...Array(5).fill(up), ...Array(15).fill(down)]"
        in_page(blank, start + send.replace("FRAMES", frames), up=up, down=down)
        before = blank.evaluate("sent")
    frames = "[other, other, ...Array(20).fill(up)]"
    in_page(blank, send.replace("FRAMES", frames), up=up, other=other)
    with serving(*flags, port=port, **on(plain_triton)):
        after = blank.evaluate("sent")

    events = [(e["type"], e["track_id"]) for reply in before + after for e in reply["events"]]
    assert events == [("fall", 1), ("recovered", 1)]
    assert [reply["frame"] for reply in before + after] == list(range(42))
    assert [alarm["track_id"] for alarm in after[0]["open_alarms"]] == [1]
    assert len({body["track_id"] for body in after[1]["bodies"]}) == 2


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Installed as the manual says, in a copy that is outside the checkout."""
    root, built = tmp_path_factory.mktemp("copy"), shutil.ignore_patterns("node_modules", "dist")
    for folder in ("clients/typescript", "examples/signup"):
        shutil.copytree(ROOT / folder, root / folder, ignore=built)
    words = [program("npm"), "install", "--install-links", "--no-audit", "--prefer-offline"]
    subprocess.run(words, cwd=root / "examples/signup", check=True, timeout=300)
    return root / "examples/signup"


def test_the_manuals_javascript_works_in_node(example, api):
    (example / "tests").symlink_to(SAMPLES.parent)
    (example / "clip.mp4").write_bytes(video(a_fall()[:2]))
    code = re.search(r"(?s)```js\n(.*?)```", (ROOT / "docs/clients.md").read_text())[1]
    (example / "manual.js").write_text(code.replace("http://127.0.0.1:8080", api.url))
    output = subprocess.check_output(["node", "manual.js"], cwd=example, text=True, timeout=60)
    assert "'happiness'" in output
    assert output.endswith("0 []\n")


def test_the_sign_up_page_judges_photos_and_never_sees_the_key(example, blank, triton):
    port = free_port()
    home, key = f"http://127.0.0.1:{port}", "k" * 32
    with serving(api_keys=key, cors_origins=home, **on(triton)) as gateway:
        variables = environment(url=gateway.url, api_key=key, PORT=port)
        with subprocess.Popen(
            ["node", "server.js"], cwd=example, env=variables, stdout=subprocess.PIPE
        ) as server:
            try:
                assert home in server.stdout.readline().decode()
                sent = []
                blank.on("request", lambda request: sent.append(json.dumps(request.headers)))
                blank.goto(home)
                for photo, verdict, may_go_on in (
                    (CREW, "Choose a photo of you alone.", False),
                    (SAMPLES / "CREDITS.md", "not", False),
                    (SAMPLES / "astronaut.png", "That is a good photo.", True),
                ):
                    blank.get_by_label("Your profile photo").set_input_files(photo)
                    expect(blank.locator("output")).to_contain_text(verdict)
                    assert blank.get_by_text("Continue").is_enabled() == may_go_on
            finally:
                server.kill()
    assert "Bearer ey" in str(sent)
    assert key not in str(sent)
