from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "notebook.ipynb"


def test_the_example_runs_in_a_kernel_with_progress_and_shows_its_reports(monkeypatch, folder):
    monkeypatch.delenv("DANCIN_DATA_DIR", raising=False)
    updates = []

    class Client(NotebookClient):
        def process_message(self, message, *place):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"]["text/html"])
            return super().process_message(message, *place)

    notebook = Client(nbformat.read(NOTEBOOK, 4), timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [each.data.get("text/html", "") for each in outputs if "data" in each]
    assert sum(page.startswith("<iframe") for page in pages) == 2
    assert any('<progress value="' in line and "Attacking" in line for line in updates)
    assert not any("<progress" in page for page in pages) and not [*folder.iterdir()]
