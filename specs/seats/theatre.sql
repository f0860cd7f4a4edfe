CREATE TABLE seats (show TEXT, number INTEGER, guest TEXT, PRIMARY KEY (show, number));
INSERT INTO seats VALUES ('matinee', 1, 'bob'), ('matinee', 2, 'cy'), ('evening', 1, 'dee'), ('evening', 2, NULL);
