CREATE TABLE seats (train TEXT, number INTEGER, passenger TEXT, PRIMARY KEY (train, number));
INSERT INTO seats VALUES ('early', 1, NULL), ('early', 2, NULL), ('late', 1, NULL), ('late', 2, NULL);
