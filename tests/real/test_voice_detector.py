"""Silero's voice detector as its makers publish it, from WAV files and with default settings."""

from kit import voices


def test_its_bundles_decide_as_the_source_does_over_whole_recordings_at_both_volumes(project, tmp_path):
    seen = voices.speak(tmp_path / "seen", 40, seed=0)
    project.write("models.toml", voices.PROJECT.format(recordings=seen))
    project.doit("build")
    unseen = voices.speak(tmp_path / "unseen", 3, seed=1, phrases=4)  # longer than any that the build has heard
    found = list(voices.agreements(project, unseen, tmp_path))
    assert len(found) == 4
    for each in found:
        assert 0.2 < each.speech < 0.8, each
        assert each.same >= 0.97, each
