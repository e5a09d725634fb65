"""Times the replay buffers beside their peers and a plain copy of memory."""
