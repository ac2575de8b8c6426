apiVersion: v2
name: stipule
description: A streaming-SQL monitor for data contracts on Kafka
version: 0.1.0
appVersion: 0.1.0
