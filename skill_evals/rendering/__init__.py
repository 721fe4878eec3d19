"""Opens documents and pages as a reader would, so that the judge and the reviewer can see them."""
