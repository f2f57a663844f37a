from photos import Base, Photo, post_photo
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

engine = create_engine("postgresql+psycopg://")
Base.metadata.create_all(engine)
with Session(engine) as session, session.begin():
    many = [Photo(caption="x"), Photo(caption="y")]
    session.add_all(many)
    session.flush()
    assert 2**53 < many[0].id < many[1].id
    print(post_photo(session, "Sunrise"))
