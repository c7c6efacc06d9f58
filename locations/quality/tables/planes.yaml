table: planes
owner: team:quality
rules:
  - row_count: {min: 3000}
  - between: year
    min: 1930
    max: 2013
  - schema_change: true
