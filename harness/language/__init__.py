"""What a responder can say: the actions and the console. Nothing here carries an action out."""
