-- The tasks that are waiting and paused. The scope 'paused' of counts has their number.
CREATE TABLE paused (seq INTEGER PRIMARY KEY) STRICT;
