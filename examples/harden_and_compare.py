"""Harden a classifier for a short while, and compare it with the original on frames that neither has seen.

Put your own model and captures in place of these. More frames and the default epochs gain more.
"""

import fadeproof as fp

original, frames = fp.load_receiver(), fp.generate(5500, snr_db=[14, 18])
hardened = fp.harden(original, frames, psr_db=-16, epochs=3)
hardened.save("fadeproof-out/hardened.safetensors")

fresh = fp.generate(352, snr_db=[14, 18], seed=1)
before, after = (fp.audit(receiver, fresh, threats="worst-case") for receiver in (original, hardened.receiver))
for name, result in {"Before": before, "After": after}.items():
    half_db = result.curve("worst-case")["db_at_half"]
    print(f"{name}: {result.record['clean_accuracy']:.1%} right, half lost at {half_db:.1f} dB")

change = fp.compare(before, after)
print(change)
change.save("fadeproof-out/hardened-or-not")
