"""How an image may have been turned, framed or cropped, and how to undo it."""
