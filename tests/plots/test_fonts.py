import copy
import shutil

from matplotlib import font_manager

from nearkin.figures import style


def test_a_font_installed_after_matplotlib_listed_them_is_used(tmp_path, monkeypatch):
    manager, name = copy.deepcopy(font_manager.fontManager), "DejaVu Serif"
    shutil.copy(manager.findfont(name), tmp_path)
    (tmp_path / "broken.ttf").write_text("no font")
    manager.ttflist = [font for font in manager.ttflist if font.name != name]
    monkeypatch.setattr(font_manager, "fontManager", manager)
    monkeypatch.setattr(font_manager, "get_font_names", manager.get_font_names)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, tmp_path.iterdir())))
    monkeypatch.setattr(style, "_FALLBACK_FONTS", [name])
    assert name in style._fonts.__wrapped__()
