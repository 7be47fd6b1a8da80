import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.formats import quantities as q

SIZES = {"4G": 4096, "512 MiB": 512, "512": 512, "1.5gb": 1536, " 2 Gi ": 2048, "1,5 GB": 1536, "1T": 1024**2, "1k": 1}
DURATIONS = {
    "90m": 5400,
    "1-12:00:00": 129600,
    "2-3": 183600,
    "1:30": 90,
    "01:00:00": 3600,
    "1h 30min": 5400,
    "1 Day, 2 hours": 93600,
    "0.5h": 1800,
    "45\u00a0s": 45,
}


@pytest.mark.parametrize(("text", "mb"), SIZES.items())
def test_sizes_as_people_type_them(text, mb):
    assert q.parse_size_mb(text) == mb


@pytest.mark.parametrize(("text", "seconds"), DURATIONS.items())
def test_durations_as_people_type_them(text, seconds):
    assert q.parse_duration_s(text) == seconds


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (q.parse_size_mb, "-4G", "not a size"),
        (q.parse_size_mb, "", "not a size"),
        (q.parse_size_mb, "1,024M", "thousands or decimals"),
        (q.parse_size_mb, "9" * 65, "longer than"),
        (q.parse_duration_s, "90", "needs a unit"),
        (q.parse_duration_s, "-5m", "not a duration"),
        (q.parse_duration_s, "3 fortnights", "not a duration"),
    ],
)
def test_a_refusal_names_its_cause(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@given(st.integers(1, 10**9))
def test_exact_forms_read_back(amount):
    assert q.parse_size_mb(q.exact_size_mb(amount)) == amount
    assert q.parse_duration_s(q.exact_duration_s(amount)) == amount


@given(st.text("0123456789.,:- gmhsdib", max_size=12), st.sampled_from([q.parse_size_mb, q.parse_duration_s]))
def test_any_text_gives_an_amount_or_a_refusal(text, parse):
    try:
        assert parse(text) >= 0
    except ValueError as error:
        assert "'" in str(error)
