"""Seeded load curves in kWh, with a row for each day."""

import numpy as np

HOURS = np.arange(96) / 4


def dates(days, first_day):
    return np.datetime64(first_day) + np.arange(days)


def winterliness(days, first_day):
    """From 0 in July to 1 in January."""
    since_january = (dates(days, first_day) - np.datetime64("2025-01-10")).astype(int)
    return (1 + np.cos(2 * np.pi * since_january / 365.25)) / 2


def household(days, seed=0):
    """About 12 kWh a day."""
    chance = np.random.default_rng(seed)
    shape = 0.06 + 0.1 * (HOURS >= 7) * (HOURS < 22)
    levels = chance.uniform(0.8, 1.2, (days, 1))
    return np.round(shape * levels * chance.uniform(0.5, 1.5, (days, 96)), 3)


def factory(days, first_day, seed=0, noise=0.1):
    """400 kW in its shifts and 20 kW outside. It closes in August and at Christmas."""
    chance, when = np.random.default_rng(seed), dates(days, first_day)
    month_days = np.array([day.month * 100 + day.day for day in when.tolist()])
    closed = (
        (month_days >= 1224) | (month_days <= 106) | (month_days // 100 == 8) & (month_days < 822)
    )
    working = np.is_busday(when) & ~closed & ~np.isin(month_days, [501, 1003])
    kwh = np.where(working[:, None] & (HOURS >= 6) & (HOURS < 22), 100, 5)
    return np.round(kwh * chance.uniform(1 - noise, 1 + noise, (days, 96)), 3)


def solar(days, first_day, seed=0):
    """A roof of 10 kW. Clouds take up to 95 %, and snow all or nearly all."""
    chance, winter = np.random.default_rng(seed), winterliness(days, first_day)[:, None]
    sun = np.maximum(1 - ((HOURS - 12) / (8 - 4 * winter)) ** 2, 0) * (1 - 0.6 * winter)
    weather = chance.choice([0.05, 0.2, 0.6, 1], (days, 1))
    snow = np.repeat(chance.choice([0, 0.01, 1, 1], days), 7)[:days, None]
    snow[:7] = 1
    weather = np.where((winter > 0.9) & (snow < 1), snow, weather)
    return np.round(2.5 * sun * weather * chance.uniform(0.9, 1, (days, 96)), 3)


def heating(days, first_day, seed=0):
    """A house's hourly gas: hot water all year, and heat below 15 °C."""
    chance = np.random.default_rng(seed)
    celsius = 20 - 20 * winterliness(days, first_day) + chance.normal(0, 3, days)
    daily_kwh = 6 + 8 * np.maximum(15 - celsius, 0)
    return np.round(daily_kwh[:, None] / 24 * chance.uniform(0.5, 1.5, (days, 24)), 3)


def tariff(kwh, first_day, *, high):
    """One register's share. HT is from 6 to 22 on Monday to Saturday."""
    is_sunday = np.is_busday(dates(len(kwh), first_day), weekmask="Sun")[:, None]
    return kwh * ((~is_sunday & (HOURS >= 6) & (HOURS < 22)) == high)
