"""Drives a real brain. tests/e2e/clients.test.ts starts it, with the machine `laptop` and a scripted model."""

import os
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import patch
from urllib.request import urlopen

from farhand import Farhand, FarhandError, NeedsOwner, Unreachable, WorkResult

WORKSPACE = Path(os.environ["TEST_WORKSPACE"])
farhand = Farhand()


def stage(action: str) -> None:
    """Has the test that started the brain restart it, or cut the next request off from its answer."""
    urlopen(f"{os.environ['TEST_STAGE']}/{action}").close()


def with_scope(scope: str) -> Farhand:
    return Farhand(token=farhand.api.post("/v1/tokens", {"name": f"python-{scope}", "scope": scope})["token"])


class ClientTest(unittest.TestCase):
    def test_run_gives_the_exit_code_and_the_output_as_text(self) -> None:
        result = farhand.run("laptop", "printf 'na\\303'; sleep 0.1; printf '\\257ve \\377'; exit 3")
        self.assertEqual((result.exit_code, result.output), (3, "naïve \ufffd"))

    def test_a_question_raises_and_the_work_goes_on_once_it_is_answered(self) -> None:
        with self.assertRaisesRegex(NeedsOwner, "Which colour") as caught:
            farhand.ask("Work: ask", thread="python-question", idempotency_key="python-question")
        self.assertEqual(caught.exception.result.waits_for, "answer")
        farhand.tasks.steer(caught.exception.result.tasks[0]["id"], "Green")
        receipt = farhand.send("Work: ask", thread="python-question", idempotency_key="python-question")
        result = farhand.wait(receipt)
        self.assertEqual(result.outcome, "done")
        self.assertIn("Chose green.", result.replies[-1])

    def test_changes_are_reviewed_and_accepted_and_a_file_is_downloaded(self) -> None:
        *events, result = farhand.follow(farhand.send("Work: write python.txt", thread="python-review"))
        assert isinstance(result, WorkResult)
        self.assertIn("job", [event["type"] for event in events if not isinstance(event, WorkResult)])
        id = result.tasks[0]["id"]
        review = farhand.tasks.review(id)
        self.assertEqual([file["path"] for file in review["files"]], ["python.txt"])
        self.assertEqual(farhand.tasks.accept(id, reviewed=review["version"])["changes"]["review"], "accepted")
        self.assertEqual((WORKSPACE / "shop" / "python.txt").read_text(), "written\n")
        self.assertEqual(farhand.files.download(farhand.files.list(task=id)[0]["id"]), b"written\n")

    def test_a_denied_command_has_the_exit_code_255(self) -> None:
        with ThreadPoolExecutor() as pool:
            running = pool.submit(farhand.run, "laptop", "echo no", profile="full")
            while not (asked := farhand.approvals.list(scope="direct")) and not running.done():
                time.sleep(0.05)
            farhand.approvals.deny(asked[0]["id"])
            self.assertEqual((running.result().exit_code, running.result().job["state"]), (255, "denied"))

    def test_a_command_whose_answer_is_lost_runs_once(self) -> None:
        stage("lose-answer")
        self.assertEqual(Farhand(os.environ["TEST_STAGE"]).run("laptop", "echo x >> py; cat py").output, "x\n")
        self.assertEqual([job["summary"] for job in farhand.api.list("/v1/jobs")].count("echo x >> py; cat py"), 1)

    def test_a_run_a_message_and_the_feed_go_on_across_a_restart(self) -> None:
        with closing(farhand.feed()) as feed, ThreadPoolExecutor() as pool:
            entries = [next(feed)]
            asking = pool.submit(farhand.ask, "Work: await python-go", thread="python-restart")
            while entries[-1]["type"] != "job" or "python-go" not in entries[-1]["summary"]:
                entries.append(next(feed))

            def restart(text: str) -> None:
                if "before" in text:
                    stage("restart")
                    (WORKSPACE / "python-go").touch()

            command = "echo before; until [ -e python-go ]; do sleep 0.05; done; echo after"
            self.assertEqual(farhand.run("laptop", command, on_output=restart).output, "before\nafter\n")
            self.assertIn("All done.", asking.result()[-1])
            while "All done." not in str(entries[-1].get("text")):
                entries.append(next(feed))
        cursors = [entry["cursor"] for entry in entries]
        self.assertEqual(cursors, list(range(cursors[0], cursors[-1] + 1)))

    def test_narrow_tokens_do_what_their_scopes_allow(self) -> None:
        outsider, reader = with_scope("outsider"), with_scope("read")
        attachments = [outsider.files.upload("notes.txt", "é")]
        self.assertEqual(outsider.ask("hello", attachments=attachments), ["Heard: hello"])
        self.assertEqual(outsider.files.download(outsider.messages()[0]["files"][0]["id"]), "é".encode())
        self.assertEqual([machine["name"] for machine in reader.machines()], ["laptop"])
        self.assertEqual(next(reader.feed())["type"], "start")
        for client in (outsider, reader):
            with self.assertRaises(FarhandError) as caught:
                client.run("laptop", "true")
            self.assertEqual((caught.exception.status, caught.exception.code), (403, "forbidden"))

    def test_bad_input_fails_at_once(self) -> None:
        with self.assertRaisesRegex(FarhandError, "refused the token"):
            next(Farhand(token="wrong").feed())
        with self.assertRaisesRegex(FarhandError, "There is no task"):
            farhand.tasks.get("../machines")
        with self.assertRaisesRegex(FarhandError, "plain HTTP"):
            Farhand("http://brain.invalid", "secret")
        with self.assertRaisesRegex(FarhandError, "token is empty"):
            Farhand(token="")
        with self.assertRaises(Unreachable):
            next(Farhand(os.environ["TEST_DEAD_URL"]).feed())

    def test_it_finds_the_brain_of_its_home_and_prefers_a_login(self) -> None:
        url, token = os.environ["FARHAND_URL"], os.environ["FARHAND_TOKEN"]
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, {"FARHAND_HOME": folder}, clear=True):
            home = Path(folder)
            (home / "brain").mkdir()
            (home / "brain" / "url").write_text(f"{url}\n")
            (home / "brain" / "token").write_text(f"{token}\n")
            self.assertEqual(len(Farhand().machines()), 1)
            # If either saved token were to go there, plain HTTP would be refused.
            (home / "login.toml").write_text(f'url = "{url}"\ntoken = "revoked"\n')
            Farhand("http://brain.invalid")
            with self.assertRaisesRegex(FarhandError, "refused the token"):
                Farhand().machines()
