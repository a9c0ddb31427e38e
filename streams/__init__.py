"""The Faust apps, the HTTP gateway, the dashboard and the local broker."""
