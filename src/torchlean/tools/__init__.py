"""The tools of `torchlean verify`. Each is the function of its name."""
