from docs.generate import chart, gallery, reference
from docs.generate.catalogue import DOCS

(DOCS / "reference.md").write_text(reference.page())
(DOCS / "gallery.md").write_text(gallery.page())
chart.FILE.write_text(chart.svg())
gallery.save_pictures()
