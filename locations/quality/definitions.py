"""The quality location. Each file in tables/ is one table, and daily_delays is built from what they publish."""

from pathlib import Path

from assay.dagster import quality_definitions, sql_asset

daily_delays = sql_asset(
    "daily_delays",
    """
    select make_date(year::int, month::int, day::int) as day, carrier, airlines.name as airline,
           count(*) as flights, count(*) - count(dep_time) as cancelled,
           avg(dep_delay::double) as mean_departure_delay, avg(arr_delay::double) as mean_arrival_delay
    from flights join airlines using (carrier)
    group by 1, 2, 3
    """,
    description="Flights, cancellations and mean delays in minutes, for each day and carrier.",
    owners=["team:analytics"],
)

defs = quality_definitions(Path(__file__).parent / "tables", assets=[daily_delays])
