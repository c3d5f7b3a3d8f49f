apiVersion: v2
name: demo
description: A web server behind a Service, to try releases on
version: 0.1.0
