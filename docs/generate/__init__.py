"""Makes reference.md and gallery.md from the operators. Run `python -m docs.generate` after changing one."""
