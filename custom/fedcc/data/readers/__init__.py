"""The decoders. Stills, DICOM and clips each have `frame_count(path)` and `iter_frames(path, start)`."""
