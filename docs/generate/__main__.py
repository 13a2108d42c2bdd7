from docs.generate import gallery, reference
from docs.generate.catalogue import DOCS

(DOCS / "reference.md").write_text(reference.page())
(DOCS / "gallery.md").write_text(gallery.page())
gallery.save_pictures()
