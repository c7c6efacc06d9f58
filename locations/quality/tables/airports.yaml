table: airports
owner: team:quality
rules:
  - row_count: {min: 1000}
  - name: new_york_airports_are_listed
    metric: count(*)
    where: faa in ('EWR', 'JFK', 'LGA')
    min: 3
