"""A region's offsets, held to those of Python's zoneinfo."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from support.lookups import NO_BROKER


def test_summer_time_goes_on_after_2099(enrichd):
    script = f"""
        SET 'table.local-time-zone' = 'America/New_York';
        CREATE TABLE e (n BIGINT) WITH ('connector' = 'kafka', {NO_BROKER}, 'format' = 'json');
        SELECT CAST(TO_TIMESTAMP_LTZ(n * 1000, 3) AS STRING) AS wall,
            UNIX_TIMESTAMP(FROM_UNIXTIME(n + 7200)) - n AS later FROM e;
    """
    zone = ZoneInfo("America/New_York")
    years = [*range(2098, 2130), 2400, 9999]
    instants = [datetime(year, 3, day, hour, tzinfo=UTC) for year in years for day in range(7, 16) for hour in (6, 7)]
    rows = enrichd.try_job(script, [{"n": int(instant.timestamp())} for instant in instants]).rows
    assert rows == [{"wall": f"{instant.astimezone(zone):%F %T}.000", "later": 7200} for instant in instants]
