table: airlines
owner: team:quality
rules:
  - row_count: {min: 10, max: 50}
  - unique: name
