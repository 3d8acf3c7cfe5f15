"""What an adversary sees and wants, and the ways from there to waveforms."""
