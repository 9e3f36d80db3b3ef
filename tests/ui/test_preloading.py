import threading
import time

from cellqc.ui.common import preloading


def test_preloader_imports_all_views_only_between_page_runs(monkeypatch):
    imported_modules, finished_event = [], threading.Event()
    monkeypatch.setattr(preloading, "import_module", imported_modules.append)
    monkeypatch.setattr(preloading, "_IDLE_SECONDS", 0)
    monkeypatch.setattr(preloading.gc, "freeze", finished_event.set)
    preloader = preloading._Preloader()
    preloader.start()
    time.sleep(0.1)
    assert not imported_modules
    with preloader.pause():
        time.sleep(0.1)
        assert not imported_modules
    with preloader.pause():
        previous_count = len(imported_modules)
        time.sleep(0.1)
        assert len(imported_modules) == previous_count
    assert finished_event.wait(60)
    assert {"pandas", "cellqc.ui.paint.views", "cellqc.ui.today.task_list"} <= set(imported_modules)


def test_preloader_libraries_are_importable():
    assert all(map(preloading.import_module, preloading._LIBRARIES))


def test_preload_module_logs_an_import_error(caplog):
    preloading._preload_module("cellqc.no_such_module")
    assert "ModuleNotFoundError" in caplog.text
