from cellqc.cli import options
from cellqc.cli.output import print_json, print_note, show_progress_bar


def command(project: options.ProjectOption = None, json: options.JsonOption = False) -> None:
    """List what a project's cultures need today, most urgent first."""
    from cellqc import api

    with show_progress_bar() as progress:
        work_list = api.today(project, progress=progress)
    if json:
        print_json(work_list)
        return
    due_rows = [row for row in work_list["wells"] if row["code"] != "none"]
    for row in due_rows:
        print(f"{row['plate']} {row['well']}: {row['action']}. {row['reason']}")
    print_note(f"Cultures that need nothing: {len(work_list['wells']) - len(due_rows):,}.")
