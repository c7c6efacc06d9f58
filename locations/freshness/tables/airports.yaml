table: airports
owner: team:freshness
schedule: "*/15 * * * *"
rules:
  - freshness: {modified: table}
    max_age: 26h
