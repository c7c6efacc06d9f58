table: flights
owner: team:freshness
schedule: "*/15 * * * *"
rules:
  - freshness: {modified: table}
    max_age: 400d  # a partition changes only with its rows, and this data set is a yearly release
