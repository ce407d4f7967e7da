"""Changing, pausing and resuming a club's subscription."""

from payonce_model.billing import changing
from payonce_model.billing.records import Interval
from payonce_model.core.time import DAY
from tests.support.club import Club, calendar


def change(club, amount=None, count=None, *, later=False, limits=(1, 1)):
    command = changing.PlanChange(club.sub.id, later, amount, count and Interval.DAY, count)
    club.limit(minimum_charge=limits[0], step=limits[1])
    return club.do(changing.change, command, calendar)


def pause(club):
    return club.do(changing.pause, club.sub.id, calendar)


def resume(club):
    return club.do(changing.resume, club.sub.id, calendar)


def ten_days_in():
    club = Club("captured")
    club.now += 10 * DAY
    return club
