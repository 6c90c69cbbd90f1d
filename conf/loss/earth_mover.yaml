name: earth_mover
