"""RabbitMQ, through aio-pika, with deliveries sliced out in bulk beneath it."""
