from fedpact.flower import apps

server = apps.server
client = apps.client
