table: flights
owner: team:quality
timezone: America/New_York
partition: {column: time_hour, every: day, start: 2013-01-01, end: 2013-12-31}
rules:
  - row_count: {min: 500}
  - references: carrier
    to: airlines.carrier
  - references: origin
    to: airports.faa
  - references: dest
    to: airports.faa
    description: The list of airports lacks Puerto Rico and the Virgin Islands.
    warn_above: 0
    fail_above: 6%
  - references: tailnum
    to: planes.tailnum
    description: Some carriers report fleet numbers, which the registry does not know.
    warn_above: 0
    fail_above: 25%
  - name: arrivals_have_departed
    expression: arr_time is null or dep_time is not null
  - name: usual_number_of_flights
    anomaly: count(*)
  - name: usual_share_cancelled
    anomaly: avg((dep_time is null)::int)
