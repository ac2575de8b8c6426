# It states no number. stipule learns how many page views are usual at each hour of each weekday.
name: page_views
owner: web
oncall: "@web-oncall"

schema:
  - {name: page, type: string}
  - {name: referrer, type: string, max_null_rate: learned}

sla:
  window: 1 hour
  volume: learned
  freshness: learned
