table: weather
owner: team:quality
rules:
  - references: origin
    to: airports.faa
  - name: dew_point_is_not_above_temperature
    expression: dewp <= temp
  - name: mean_temperature
    metric: avg(temp)
    min: 30
    max: 80
