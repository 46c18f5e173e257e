"""Exercises on one array."""


def array_inc(arr, n):
    for i in range(n):
        arr[i] += 1


def array_sum(arr, n):
    total = 0
    i = 0
    while i < n:
        total += arr[i]
        i += 1
    return total


def cube_in_place(arr):
    for i in range(len(arr)):
        arr[i] = arr[i] ** 3


def fourth_in_place(arr, n):
    for i in range(n):
        arr[i] = arr[i] * arr[i]
        arr[i] = arr[i] * arr[i]


def sum_elts(arr):
    total = 0
    for element in arr:
        total += element
    return total
