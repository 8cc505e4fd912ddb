"""A small web app that calls a model. test_app.py runs it under uvicorn, and replays only the model."""

from adapter import MODEL, SERVER
from fastapi import FastAPI
from openai import AsyncOpenAI
from pydantic import BaseModel

app = FastAPI()
client = AsyncOpenAI(base_url=f"{SERVER}/v1")


class Question(BaseModel):
    country: str


@app.post("/capital")
async def capital(question: Question):
    prompt = f"What is the capital of {question.country}?"
    reply = await client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": prompt}], temperature=0, max_tokens=12
    )
    return {"country": question.country, "answer": reply.choices[0].message.content}
